"""The kernel that tells whether a network's regression is valid for its last inputs."""

from ..core.formats import INPUT_LIMIT
from ..core.memory_map import Header, Layer
from ..core.viper import int16, micropython, ptr16, ptr32, uint


@micropython.viper
def is_answerable(memory: ptr32, inputs: ptr16, bounds: ptr16) -> bool:
    """Return whether `inputs` are within `bounds`, and saturated no hidden unit in `memory`.

    `bounds` has the lowest and the highest value of each input.
    """
    for index in range(memory[Header.FIRST_LAYER + Layer.WIDTH]):
        value = int16(inputs[index])
        if value < int16(bounds[2 * index]) or value > int16(bounds[2 * index + 1]):
            return False
    layer = Header.FIRST_LAYER
    while layer != memory[Header.LAST_LAYER]:
        layer += Layer.WORDS
        activations = ptr16(uint(memory) + (memory[layer + Layer.INPUTS] << 1))
        for index in range(memory[layer + Layer.WIDTH]):
            if activations[index] == INPUT_LIMIT:
                return False
    return True
