"""What the profile-search kernels of every device share: their arrays and the meaning of their scores."""
