"""Models in which f is a known function of smooth processes, integrated by sampling."""
