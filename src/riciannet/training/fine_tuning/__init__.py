"""Adapting the denoiser to a lab's own scans."""
