"""What is true of a graph once the runtime has prepared it. Each question has one answer, here."""
