"""Flex ops become builtins, whatever the delegate."""
