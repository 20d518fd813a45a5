"""Active learning methods, which select target samples for an oracle to label."""
