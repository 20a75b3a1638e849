"""The torch modules. Nothing that denoising needs imports them."""
