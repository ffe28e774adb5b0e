from tritonpipe.cli import main

main()
