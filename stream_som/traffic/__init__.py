"""From requests to page views: pages, bots and identity."""
