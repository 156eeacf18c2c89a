"""What a GPU target such as gfx90a:xnack+ means."""
