"""The mathematics of diffusion: the noise process, its ELBO, and keyed random draws."""
