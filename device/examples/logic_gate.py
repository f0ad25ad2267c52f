"""A logic gate that you teach with buttons. Copy it to the board as main.py.

Wiring, on a Pico:
    GP2, GP3    a button to ground each: the gate's inputs
    GP10        a button to ground: "the answer is 0"
    GP11        a button to ground: "the answer is 1"
    GP15        an LED and 330 ohms to ground

Set the inputs, and press the right answer. A perceptron learns AND, OR, NAND and NOR.
For XOR, change "perceptron" to "mlp", and "gate.model" to a new name.
"""

from pinceptron_device import Controller, Pins, Teacher

pins = Pins(inputs=["button2", "button3"], outputs=[15], teach=[10, 11])
teacher = Teacher(pins.inputs, "perceptron", path="gate.model")
Controller(pins, teacher).run(rate=200)
