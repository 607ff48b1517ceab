"""From page views to assignments. Nothing here has a socket, a file or a clock."""
