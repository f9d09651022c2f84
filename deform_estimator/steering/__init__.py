"""What a held object will do when its grips move, and how to move them to reach a goal."""
