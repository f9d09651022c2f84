# A kitchen sponge with no clamp and no markers: it lies, is squeezed, lifted and carried.
name: sponge
unit: mm
shape: {box: [[-60, -40, -20], [60, 40, 20]]}
material: {preset: foam}
markers: none
