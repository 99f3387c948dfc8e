"""Every network and method, its fitting and its model file. Arrays in, arrays out."""
