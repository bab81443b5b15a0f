"""What the main job and the jobs share: views of a change, prompts, answers and anchoring."""
