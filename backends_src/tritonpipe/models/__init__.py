"""Finds models and reads their metadata, without importing torch.

Every stage of a pipeline asks here what `auto` means, so all of them get the same answer.
"""
