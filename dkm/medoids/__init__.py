"""What PAM and CLARA share."""
