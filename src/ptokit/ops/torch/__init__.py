"""The operators as torch custom ops. These modules import torch, and are imported when a call first needs them."""
