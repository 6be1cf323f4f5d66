name: Sepsis warning at three invented hospitals
task: sepsis-warning
sites: [city, coast, valley]
