"""From TTIR to TTGIR: choosing layouts and matrix instructions, for any vendor's GPU."""
