try:
    with open("/etc/example", "w") as file:
        file.write("changed")
except OSError as error:
    print(error.strerror)
