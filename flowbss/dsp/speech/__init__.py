"""Speech separation in the STFT domain."""
