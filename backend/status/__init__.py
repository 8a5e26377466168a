"""Where each project stands, from the store and the files alone: no host is asked."""
