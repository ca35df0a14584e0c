"""An agent's episodes, in the formats of reinforcement learning."""
