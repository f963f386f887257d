// The folder's signal files. Each is read at every look, and parsed only when it has changed.

struct Letter
{
   string name;
   string stamp;      // of the last whole version
   bool is_whole;     // at the latest look
   bool is_ours;
   BarcastSignal signal;
};

Letter g_letters[];

void ResetInbox()
{
   ArrayResize(g_letters, 0);
}

int OpenLetter(const string name)
{
   int count = ArraySize(g_letters);
   for(int i = 0; i < count; i++)
   {
      if(g_letters[i].name == name)
         return i;
   }
   ArrayResize(g_letters, count + 1);
   ZeroMemory(g_letters[count]);
   g_letters[count].name = name;
   return count;
}

void ReadLetter(Letter &letter)
{
   uchar bytes[];
   if(!BarcastReadBytes(InFolder(letter.name), BARCAST_MAX_BYTES, bytes))
      return;
   string stamp = BarcastStamp(bytes);
   if(StringLen(stamp) == 0 || stamp != letter.stamp)
   {
      BarcastSignal signal;
      BarcastBand forecast[];
      if(!BarcastParseSignal(bytes, signal, forecast))
         return;
      letter.stamp = stamp;
      letter.signal = signal;
      letter.is_ours = IsAddressedHere(signal.login, signal.server, signal.instance);
      if(!letter.is_ours)
         Print("Barcast: ", letter.name, " is for another account or instance, and is ignored.");
   }
   letter.is_whole = true;
}

void ReadInbox()
{
   for(int i = 0; i < ArraySize(g_letters); i++)
      g_letters[i].is_whole = false;
   string name = "";
   long search = FileFindFirst(InFolder("*.signal"), name, FILE_COMMON);
   if(search == INVALID_HANDLE)
      return;
   bool is_found = true;
   while(is_found)
   {
      int index = OpenLetter(name);
      ReadLetter(g_letters[index]);
      is_found = FileFindNext(search, name);
   }
   FileFindClose(search);
}

void TakeSignals()
{
   for(int i = 0; i < ArraySize(g_books); i++)
      g_books[i].is_on_disk = false;
   for(int i = 0; i < ArraySize(g_letters); i++)
   {
      bool is_direct = g_letters[i].signal.mode == "direct";
      if(!g_letters[i].is_whole || !g_letters[i].is_ours || (!is_direct && g_letters[i].signal.mode != "expert"))
         continue;
      int index = OpenBook(g_letters[i].signal.symbol);
      if(!is_direct)
         TakeSignal(g_books[index], g_letters[i].signal);
      else if(g_letters[i].signal.sequence > g_books[index].sequence)
      {
         // A target that Barcast traded itself is never the EA's to trade, but it does outdate the earlier ones.
         // If the EA was off meanwhile, it is the only sign of those orders.
         g_books[index].sequence = g_letters[i].signal.sequence;
         AllowForDirectOrders();
      }
   }
}
