"""DPGAN: a text GAN whose discriminator is a language model, and rewards what is new to it."""
