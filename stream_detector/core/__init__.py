"""What every folder may use: records, the stage protocol, the codec, kernels and errors."""
