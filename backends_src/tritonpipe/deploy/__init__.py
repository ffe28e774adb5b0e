"""Kubernetes manifests for a spec."""
