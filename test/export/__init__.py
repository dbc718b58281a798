"""What `train export` writes, opened in llama.cpp and transformers."""
