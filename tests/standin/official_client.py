"""Signs Tableau's own client in to the stand-in."""

import tableauserverclient as tsc


def sign_in(tableau, site="", secret=None):
    server = tsc.Server(tableau.url, use_server_version=True)
    secret = secret or tableau.token.secret
    server.auth.sign_in(tsc.PersonalAccessTokenAuth(tableau.token.name, secret, site))
    return server
