"""The rules that turn a value into a feature, for topics, files and Python alike."""
