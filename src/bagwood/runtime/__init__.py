"""What every layer runs on: compiling, threads, random numbers, memory, files, messages and progress."""
