"""Chart descriptions as plain numbers and labels. `drawing` renders them with matplotlib, and `html` as SVG."""
