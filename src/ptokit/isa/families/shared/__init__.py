"""What several families of instructions have in common. Nothing here declares an instruction."""
