"""Studies rerun papers' experiments under the papers' protocols. No study is ranked."""
