"""Wi-Fi and MQTT for a deployed board. No call in here waits for the network."""
