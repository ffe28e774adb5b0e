"""Finds models and reads what they say of themselves, without importing torch.

Every stage of a pipeline asks here what `auto` means, so all of them get the same answer.
"""
