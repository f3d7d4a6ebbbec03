"""Speech separation in the STFT domain, and simulated rooms."""
