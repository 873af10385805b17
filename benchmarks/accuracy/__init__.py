"""cvrflow's champion beside other libraries, trained on a log's earlier rows and tested on its later ones."""
