"""The splits and the lockstep loop. Nothing here knows of frames, clusters or one backend."""
