"""Sets a board up to run standalone, and reads its results. `pinceptron.pins` is the public API.

`deploy` validates the options (`signals`, `hooks`, `mqtt`) into a `plan`, and `installation` writes
that to the `board_directory`. `task_index` decides which taught models still apply, and `discovery`
has Home Assistant's messages. `monitor` and `pull` read a deployed board's status and files.
"""
