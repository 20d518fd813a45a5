"""Turn scenes and task files into training inputs."""
