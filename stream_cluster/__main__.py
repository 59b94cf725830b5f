from stream_cluster.cli import main

main()
