"""People's labels: a store, the queues that hand out its traces, and the page that shows them."""
