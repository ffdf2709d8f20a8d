"""Running operations, and those operations that draw on several layers below."""
