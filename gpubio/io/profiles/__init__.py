"""Profile HMMs, as text, pressed files and stores."""
