"""The data that crosses folders, as it is stored, sent and shown. Times are UTC."""
