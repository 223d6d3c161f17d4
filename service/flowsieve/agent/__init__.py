"""What runs beside a meter: following its files or its packets, and sending the flows on."""
