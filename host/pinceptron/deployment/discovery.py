"""Home Assistant's MQTT discovery messages, which the host prepares and a board only replays."""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

_PREFIX = "homeassistant"


def create_discovery_messages(
    name: str,
    device_id: str,
    output_names: Sequence[str],
    button_labels: Sequence[str],
    expiry_s: int | None = None,
) -> dict[str, str]:
    """Return each entity's payload by its topic, for the device `name` with the id `device_id`.

    `output_names` are a regression's targets, and empty for a classifier. `button_labels` are the
    classes that can be taught remotely. Users' text goes only in names, never in a template.
    A board that sleeps has no last will, and is unavailable after a silence of `expiry_s`.
    """
    topic, messages = f"pinceptron/{device_id}", {}
    for component, key, config in _iter_entities(output_names, button_labels):
        if component == "button":
            config["command_topic"] = f"{topic}/teach"
        else:
            config["state_topic"] = f"{topic}/state"
        if "json_attributes_template" in config:
            config["json_attributes_topic"] = f"{topic}/state"
        if expiry_s:
            config["expire_after"] = expiry_s
        else:
            config["availability_topic"] = f"{topic}/availability"
        config |= {
            "unique_id": f"pinceptron/{device_id}/{key}",
            "device": {"identifiers": [topic], "name": name},
            "origin": {"name": "pinceptron", "sw_version": version("pinceptron")},
        }
        payload = json.dumps(config, ensure_ascii=False, separators=(",", ":"))
        messages[f"{_PREFIX}/{component}/pinceptron-{device_id}/{key}/config"] = payload
    return messages


def pack_discovery_file(messages: dict[str, str], previous_file: bytes) -> bytes:
    """Return the board's file of `messages`: for each a 16-bit size, topic, space and payload.

    Entities of the same device that are only in `previous_file` get an empty payload, which removes
    them from Home Assistant.
    """
    node_ids = {topic.split("/")[2] for topic in messages}
    removals = {}
    while size := int.from_bytes(previous_file[:2]):
        topic = previous_file[2 : 2 + size].partition(b" ")[0].decode(errors="replace")
        if node_ids.intersection(topic.split("/")[2:3]):
            removals[topic] = ""
        previous_file = previous_file[2 + size :]
    records = (f"{topic} {payload}".encode() for topic, payload in (removals | messages).items())
    return b"".join(len(record).to_bytes(2) + record for record in records)


def _iter_entities(
    output_names: Sequence[str], button_labels: Sequence[str]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each entity's component, key and own options. A null state is shown as unknown."""
    for index, output_name in enumerate(output_names):
        value = "value_json.answer"
        if len(output_names) > 1:
            value = f"{value}[{index}] if {value} else None"
        config = {"name": output_name, "value_template": f"{{{{ {value} }}}}"}
        yield "sensor", f"output{index}", config | {"state_class": "measurement"}
    if not output_names:
        yield "sensor", "answer", {"name": "Answer", "value_template": "{{ value_json.answer }}"}
        config = {"name": "Confidence", "value_template": "{{ value_json.confidence }}"}
        yield "sensor", "confidence", config | {"unit_of_measurement": "%"}
    config = {
        "name": "Fault",
        "device_class": "problem",
        "entity_category": "diagnostic",
        "value_template": "{{ 'ON' if value_json.faults else 'OFF' }}",
        "json_attributes_template": "{{ {'faults': value_json.faults} | tojson }}",
    }
    yield "binary_sensor", "fault", config
    if button_labels:
        template = "{{ 'OFF' if value_json.teaching is none else 'ON' }}"
        yield "binary_sensor", "teaching", {"name": "Teaching", "value_template": template}
    for index, label in enumerate(button_labels):
        template = f"{index} {{{{ now().timestamp() | int }}}}"
        yield "button", f"teach{index}", {"name": f"Teach {label}", "command_template": template}
