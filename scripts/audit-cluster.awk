# Prints a list of a healthy cluster, of `nodes` nodes with 30 pods and 30 Events each, from the three objects of audit-cluster.jq.
/^[{]/ { objects++ }
{ text[objects] = text[objects] $0 "\n" }

function print_all(template, pods,    parts, count, node, pod, at, value) {
    count = split(template, parts, "^")
    for (node = 0; node < nodes; node++) {
        value["node"] = node
        value["block"] = "10." int(node / 256) "." node % 256
        value["host"] = "172.16." int(node / 250) "." (node % 250 + 2)
        for (pod = 0; pod < pods; pod++) {
            value["pod"] = pod + 2
            printf "%s", (printed++ ? "," : "")
            for (at = 1; at <= count; at++) printf "%s", (at % 2 ? parts[at] : value[parts[at]])
        }
    }
}

END {
    print "{\"apiVersion\": \"v1\", \"items\": ["
    print_all(text[1], 1)
    print_all(text[2], 30)
    print_all(text[3], 30)
    print "], \"kind\": \"List\"}"
}
