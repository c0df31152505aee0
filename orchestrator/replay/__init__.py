"""Reads records of messages: to show them, and to replay them against one role."""
