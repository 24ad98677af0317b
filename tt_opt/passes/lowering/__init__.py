"""The last steps before GPU code is emitted: operand layouts, shared-memory addresses and barriers."""
