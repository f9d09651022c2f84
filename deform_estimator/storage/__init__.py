"""The archive that every stored file is, and what each kind of file holds."""
